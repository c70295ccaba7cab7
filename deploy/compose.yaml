# The whole stack on one machine. docs/deployment.md says how to make the .env file with its two passwords.
name: streameval

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

services:
  streameval:
    <<: *confined
    build: ..
    # Any other STREAMEVAL_* setting goes here.
    environment:
      STREAMEVAL_ALLOWED_HOSTS: localhost
      STREAMEVAL_BROKER: mqtt://mosquitto:1883
      STREAMEVAL_USERNAME: streameval
      STREAMEVAL_PASSWORD: &mqtt-password ${MQTT_PASSWORD:?put one in deploy/.env, as docs/deployment.md shows}
    ports: ["127.0.0.1:10477:10477"]
    volumes: [streameval:/var/lib/streameval]
    depends_on: [mosquitto]
    stop_grace_period: 1m

  # A simulated market with a broker and a daemon of its own, so that it leaves no trace in the real one's state.
  streameval-demo:
    <<: *confined
    profiles: [demo]
    build: ..
    command: [demo]
    restart: "no"
    ports: ["127.0.0.1:10478:10477"]

  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    environment:
      MQTT_PASSWORD: *mqtt-password
    command:
      - sh
      - -ec
      - |
        umask 077
        mosquitto_passwd -b -c /tmp/passwords streameval "$$MQTT_PASSWORD"
        cat /mosquitto/config/mosquitto.conf - > /tmp/mosquitto.conf <<END
        persistence_location /mosquitto/data/
        password_file /tmp/passwords
        listener 1883
        END
        exec mosquitto -c /tmp/mosquitto.conf
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./mosquitto/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090
      - --web.user-assets=/docs
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - ../docs:/docs:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *confined
    image: grafana/grafana:12.0.2
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put one in deploy/.env, as docs/deployment.md shows}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streameval.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/streameval.json:/etc/grafana/dashboards/streameval.json:ro
      - grafana:/var/lib/grafana

volumes:
  streameval:
  mosquitto:
  prometheus:
  alertmanager:
  grafana:
